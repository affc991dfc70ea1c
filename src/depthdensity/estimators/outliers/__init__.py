"""The outlier score of each row, and the column to which it is attributed."""
