#!/bin/sh
# Prints the orders after the cursor, as lines of JSON, and leaves the last id as the new cursor.
set -eu
database=$1
after=$(cat "$FLOWRING_STATE")
after=${after:-0}

# The end is chosen first, so that a row which is added meanwhile is neither missed nor printed twice.
last=$(sqlite3 -cmd '.timeout 5000' "$database" \
    "SELECT max(id) FROM (SELECT id FROM orders WHERE id > $after ORDER BY id LIMIT 10000)")
[ -n "$last" ] || exit 0
sqlite3 -cmd '.timeout 5000' "$database" \
    "SELECT json_object('id', id, 'item', item) FROM orders WHERE id > $after AND id <= $last ORDER BY id"
echo "$last" >"$FLOWRING_STATE"
