"""Define the command line's arguments. This module must load quickly, for `--help`."""

import argparse
from typing import NoReturn

from depthdensity import __version__
lazy from depthdensity.depths import DEPTHS
lazy from depthdensity.estimators import METHODS

DEFAULT_METHOD = "depth_ensemble"
# The method and the parameters that each alias stands for.
METHOD_ALIASES = {"sphered_kde": ("product_kde", {"sphere": True})}


class _Parser(argparse.ArgumentParser):
    """A parser with one-line errors, which loads the registries only for `fit --help`."""

    def format_help(self, formatter: argparse.HelpFormatter | None = None) -> str:
        if self.prog.endswith(" fit"):
            methods = ", ".join([*METHODS, *METHOD_ALIASES])
            self.epilog = f"Methods: {methods}. Depths: {', '.join(DEPTHS)}."
        return super().format_help(formatter)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}; see --help\n")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. It stores the name of the command's module as `command`."""
    parser = _Parser(prog="depthdensity", description="Density estimation through data depth.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    fit = commands.add_parser("fit", help="fit a density to a table and score its rows")
    _add_fit_arguments(fit)

    init = commands.add_parser(
        "init", help="write a Snakefile and a config that regenerate the papers"
    )
    init.add_argument("directory")

    replay = commands.add_parser(
        "replay", help="recompute one replicate of a study and print its rows"
    )
    _add_replay_arguments(replay)

    plan = commands.add_parser(
        "plan", help="run a pilot, and print a study's run time and the replicates that it needs"
    )
    _add_plan_arguments(plan)
    return parser


def _add_repeatable_option(
    parser: argparse.ArgumentParser, option: str, metavar: str, help: str
) -> None:
    parser.add_argument(option, action="append", default=[], metavar=metavar, help=help)


def _add_fit_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", help="a table: text in UTF-8, .csv.gz, .xlsx or .parquet")
    parser.add_argument(
        "--output",
        required=True,
        metavar="FILE",
        help="the table to write: each row and its scores",
    )
    parser.add_argument("--score", metavar="FILE", help="score this table's rows instead of data's")
    for option, metavar, help in [
        ("--columns", "A,B", "the columns to use (default: all but identifiers and dates)"),
        ("--exclude", "A,B", "columns to leave out"),
        ("--missing", "[A=]CODE", "a missing-value marker, for all columns or for one"),
        ("--bounds", "A=LOW:HIGH", "the range that a column can take, as in ozone=0:"),
        ("--given", "A,B", "judge each row among those with the same values in these columns"),
    ]:
        _add_repeatable_option(parser, option, metavar, help)
    parser.add_argument(
        "--groups",
        metavar="A",
        help="the column that identifies a subject, or none (default: an identifier that repeats)",
    )
    parser.add_argument("--weights", metavar="A", help="the column of the rows' weights")
    parser.add_argument("--method", help=f"the estimator (default: {DEFAULT_METHOD})")
    parser.add_argument("--depth", help="the method's depth; with no --method, depth_density's")
    parser.add_argument(
        "--plot", metavar="FILE", help="a .png, .pdf or .svg file to draw the fit in"
    )
    _add_repeatable_option(
        parser, "--plot-columns", "A,B", "at most 6 columns to draw (default: the first)"
    )
    parser.add_argument("--header", choices=["yes", "no"], help="whether the first row holds names")
    parser.add_argument(
        "--separator", metavar="NAME", help="comma, semicolon, tab, pipe or space, or the character"
    )


def _add_replay_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--replicate", type=int, required=True, help="its index, from 0")
    filter_types = {"distribution": str, "dim": int, "n": int, "estimator": str, "depth": str}
    for name, value_type in filter_types.items():
        parser.add_argument(f"--{name}", type=value_type, help=f"only this {name}")
    _add_repeatable_option(parser, "--where", "KEY=VALUE", "only this varied value")
    parser.add_argument("--save-sample", help="a CSV file to write the replicate's sample to")
    _add_study_arguments(parser)


def _add_plan_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mcse",
        type=float,
        help="the target Monte Carlo standard error (default: 2%% of each mean)",
    )
    parser.add_argument("--metric", help="only this metric")
    parser.add_argument("--cores", type=int, help="the core count of the full run (default: all)")
    parser.add_argument(
        "--seconds", type=float, default=10, help="the pilot's time budget for fits (default: 10)"
    )
    _add_study_arguments(parser)


def _add_study_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study")
    parser.add_argument("--configfile", nargs="+", default=[], help="as given to snakemake")
