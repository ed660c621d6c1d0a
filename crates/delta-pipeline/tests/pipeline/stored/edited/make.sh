#!/bin/sh
# Made ../format_1_edited. The argument is a binary that stores what commit 44a2807 did.
cd "$(dirname "$0")" || exit 1
lake="$1 --warehouse ../format_1_edited"
$lake -c "
CREATE TABLE accounts TBLPROPERTIES (delta.enableChangeDataFeed = true) AS
  FROM VALUES (1, 'ann@x', 'U'), (2, 'bob@x', 'U'), (3, 'cy@x', 'U'), (-1, 'ann@x', 'U') AS v(id, \`Mail\`, op);
CREATE VIEW mails AS SELECT \"Mail\" AS \"to\" FROM accounts WHERE \"op\" = 'U'"
# The view `broken` fails, and the event log quotes the value.
$lake pipeline run p.sql
# The stored events know nothing of the DELETE, and no stream has read the new row.
$lake -c "DELETE FROM latest WHERE id = 3; INSERT INTO accounts VALUES (4, 'di@x', 'U')"
