"""Tables in and out: delimited text, Parquet and data frames. Importing this package does not import PyArrow."""

from pecten.io.options import CSVFileOptions
