total=0
while read -r number; do total=$((total + number)); done
echo "$LABEL: $total" | tee sum.txt
echo "größe: 3" >&2
