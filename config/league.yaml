# DepthEnsemble against its peers: snakemake --cores N --configfile config/league.yaml
# It needs `pip install ".[league]"`, and R with ks, mclust, MASS, mlbench and robustbase.
seed: 1997
run:
  - league
  - league_large
  - league_elliptical
  - league_modes
  - league_skewed
  - league_wand_jones
  - league_wide

studies:
  league:
    aims: Compare held-out log-likelihood on real tables with what a statistician would use instead.
    # Folds hold out whole speakers and towns (`groups`), and contiguous `blocks` of a time series.
    # Sonar is ordered by aspect angle. Glass, wine and toxicity have no documented order, but
    # their adjacent rows are similar, so they get blocks too. crabs and cats are sorted by size.
    datasets:
      # These were looked at while the ensemble was designed.
      faithful: {r: datasets::faithful, blocks: 15, <<: &table {distinct: true, jitter: true, max_rows: 1000}}
      iris: {sklearn: iris, <<: *table}
      airquality: {r: datasets::airquality, columns: [1, 2, 3, 4], blocks: 15, <<: *table}
      crabs: {r: MASS::crabs, columns: [4, 5, 6, 7, 8], <<: *table}
      thyroid: {r: mclust::thyroid, <<: *table}
      Glass: {r: mlbench::Glass, columns: [1, 2, 3, 4, 5, 6, 7], blocks: 20, <<: *table}
      Boston:
        r: mlbench::BostonHousing2
        columns: [crim, indus, nox, rm, age, dis, ptratio, lstat, medv]
        groups: town
        <<: *table
      Vowel: {r: mlbench::Vowel, columns: [2, 3, 4, 5, 6, 7, 8, 9, 10], groups: V1, <<: *table}
      diabetes: {sklearn: diabetes, exclude: [sex], <<: *table}
      wine: {sklearn: wine, blocks: 20, <<: *table}
      breast cancer: {sklearn: breast_cancer, <<: *table}
      cats: {r: MASS::cats, <<: *table}
      unicef: {r: ks::unicef, <<: *table}
      arrests: {r: datasets::USArrests, <<: *table}
      savings: {r: datasets::LifeCycleSavings, <<: *table}
      banknote: {r: mclust::banknote, <<: *table}
      # These were not.
      Ozone: {r: mlbench::Ozone, columns: [4, 5, 7, 8, 10, 11, 12, 13], blocks: 15, <<: *table}
      Ionosphere: {r: mlbench::Ionosphere, columns: [3, 4, 5, 6, 7, 8, 9, 10, 11, 12], <<: *table}
      toxicity: {r: robustbase::toxicity, blocks: 10, <<: *table}
      Seatbelts: {r: datasets::Seatbelts, columns: [1, 2, 3, 4, 5, 6, 7], blocks: 16, <<: *table}
      Sonar:
        r: mlbench::Sonar
        columns: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20]
        blocks: 15
        <<: *table
    folds: 5
    # Each estimator that tunes on held-out rows gets the training rows' groups. The others use BIC,
    # AIC or maximum likelihood.
    estimators:
      ensemble: &ensemble {method: depth_ensemble}
      mclust: {method: r, script: config/league_mclust.R, floor: true}
      extended mclust: {method: r, script: config/league_mclust.R, extend: true, floor: true}
      SciPy kernel: {method: depthdensity.study.peers.CrossValidatedKernel, floor: true}
      Yeo-Johnson t: &yeo_johnson {method: depthdensity.study.peers.YeoJohnsonT, floor: true}
      vine: &vine {method: pyvinecopulib.sklearn.VineDensity, floor: true}
      parametric vine: &parametric {method: depthdensity.study.peers.ParametricVine, floor: true}
      flow: {method: depthdensity.study.peers.SplineFlow, floor: true}
      automatic: &automatic {method: depth_density}
      mixture: &mixture {method: depth_mixture}
      kernel: {method: product_kde}
    metrics: [log_likelihood, seconds]
    reports:
      league: {}

  league_large:
    aims: Compare held-out log-likelihood on large real tables with the methods that scale to them.
    datasets:
      # Shuttle was looked at while the fit to large tables was designed.
      # Shuttle's rows are not in time order, and LetterRecognition does not record its fonts.
      Shuttle: {r: mlbench::Shuttle, <<: &large_table {distinct: true, jitter: true}}
      letters: {r: mlbench::LetterRecognition, <<: *large_table}
      metro air: {r: ks::air, blocks: 48, <<: *large_table}
    folds: 3
    estimators:
      ensemble: *ensemble
      GaussianMixture:
        method: depthdensity.study.peers.StandardizedMixture
        n_components: 200
        floor: true
      Yeo-Johnson t: *yeo_johnson
      vine: *vine
      flow:
        method: depthdensity.study.peers.SplineFlow
        steps: 1500
        patience: 300
        validation_interval: 50
        floor: true
      automatic: *automatic
    metrics: [log_likelihood] # With `seconds`, each job would start with an untimed fit.
    reports:
      league: {}

  league_elliptical:
    aims: Check that the ensemble loses little to DepthDensity where the truth is elliptical.
    distributions:
      normal: {family: normal, correlation: 0.5}
      t: {family: t, correlation: 0.5}
      ball: {family: uniform_ball, correlation: 0.5}
      shell: {family: shell, correlation: 0.5}
    dims: [2, 10]
    sizes: [225]
    replicates: 20
    estimators: {ensemble: *ensemble, automatic: *automatic}
    metrics: [l1]

  league_modes:
    aims: Check that the ensemble loses little to DepthMixture on the 10-D example.
    distributions:
      example: {family: scott_wand}
      rotated: {family: scott_wand, rotate: fresh}
    dims: [10]
    sizes: [225]
    replicates: 40
    estimators: {ensemble: *ensemble, mixture: *mixture}
    metrics: [l1]

  league_skewed:
    aims: Compare the estimators where every column is skewed.
    distributions:
      lognormal: {family: lognormal, correlation: 0.5}
    dims: [2, 6]
    sizes: [300]
    replicates: 10
    estimators:
      ensemble: *ensemble
      mclust: &mclust {method: r, script: mclust}
      vine: *vine
      parametric vine: *parametric
    metrics: [l1]

  league_wand_jones:
    aims: Compare the estimators on normal mixtures, which are mclust's own model.
    distributions:
      Wand-Jones: {family: wand_jones, vary: {letter: [A, B, C, D, E, F, G, H, I, J, K, L]}}
    dims: [2]
    sizes: [300]
    replicates: 8
    estimators: {ensemble: *ensemble, mclust: *mclust, ks: {method: r, script: ks}}
    metrics: [l1]

  league_wide:
    aims: Measure what structured scatters gain with two rows to a column.
    distributions:
      independent: {family: normal}
      chain: {family: normal, correlation: 0.9}
      factors: {family: near_surface, rank: 2, thickness: 0.2, rotate: true}
    dims: [50]
    sizes: [100]
    replicates: 10
    estimators: {ensemble: *ensemble, automatic: *automatic}
    metrics: [kl]
