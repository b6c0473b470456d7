# Keys arrive sorted, so each total is complete when the key changes.
BEGIN { FS = "\t" }
NR > 1 && $1 != key { printf "%s\t%.0f\n", key, total; total = 0 }
{ key = $1 ""; total += $2 }
END { if (NR) printf "%s\t%.0f\n", key, total }
