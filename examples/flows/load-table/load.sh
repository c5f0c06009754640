#!/usr/bin/env bash
# Inserts each line under its flowfile's uuid, so a line that is fed again after a crash changes nothing.
set -euo pipefail

# The nth line of FLOWRING_FLOWFILES describes the nth line of the input, and has no tab.
{
    echo 'BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS lines (uuid TEXT PRIMARY KEY, line TEXT);'
    paste "$FLOWRING_FLOWFILES" - | LC_ALL=C sed -e "s/'/''/g" -e "s/\t/' ->> 'uuid', '/" \
        -e "s/.*/INSERT INTO lines VALUES ('&') ON CONFLICT (uuid) DO NOTHING;/"
    echo 'COMMIT;'
} | sqlite3 -bail -cmd '.timeout 30000' "$1"
