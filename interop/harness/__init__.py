"""The engines and servers that delta-sql is tested against."""
