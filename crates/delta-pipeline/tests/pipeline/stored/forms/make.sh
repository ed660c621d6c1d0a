#!/bin/sh
# Made ../format_1_forms and answers.txt. The argument is the binary of version 0.1.0.
set -e
cd "$(dirname "$0")"
lake="$1 --warehouse ../format_1_forms"
$lake -f tables.sql -f views.sql
$lake pipeline run p.sql

# Prints a query's rows on one line, as `Lake::sql` does.
rows() {
  $lake --format tsv -c "$1" | sed -E '1d; :null; s/(^|\t)(\t|$)/\1NULL\2/; t null; s/""(.)/\x01\1/g; s/"//g; s/\x01/"/g; y/\t/ /' |
    LC_ALL=C sort | paste -s -d '\t' | sed 's/\t/; /g'
}
for view in $(sed -n 's/^CREATE VIEW \([a-z_]*\).*/\1/p' views.sql); do
  echo "$view"
  rows "SELECT col_name, data_type FROM (DESCRIBE $view)"
  rows "FROM $view"
done > answers.txt
