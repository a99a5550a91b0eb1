#!/usr/bin/env bash
# The pretrained decoder's comparison in docs/papers.md. Usage: compare_pretrained.sh COCO_IMAGES OUTPUT
set -euo pipefail

# The 622 photos that have a paragraph in the bundled model's data, and are in careful's too.
data="$(dirname "$0")/../data"
mkdir -p "$2"
awk -F '\t' -v OFS='\t' '
    FILENAME ~ /round/ { sub(/.*\//, "", $1); wanted[$1]; next }
    $1 in wanted { print $1, $3 }
' "$data"/careful/round-[0-4].tsv "$data/coco-paragraphs.tsv" > "$2/paragraphs.tsv"

# Decoding is as in the papers, with nothing against repeats.
settings=(
    test_share=0.225 val_share=0.05 vision.side=512 meg.min_steps=30 meg.epochs=6
    trigram_penalty=0 distinct_sentences=false clean_endings=false
    decoding.max_sentence_tokens=30 decoding.max_sentences=9
)
given=(--images "$1" "${settings[@]/#/--set=}")

# MEG is cheap, and learns from every training picture. The decoders see a share of them, once.
if [ ! -e "$2/runs/pretrained-meg/model.json" ]; then
    parascribe train "$2/paragraphs.tsv" --recipe pretrained-meg "${given[@]}" \
        --set writer.epochs=0 --output "$2/runs/pretrained-meg"
fi
parascribe compare "$2/paragraphs.tsv" pretrained-meg pretrained "${given[@]}" \
    --set writer.epochs=1 --set share="${SHARE:-0.283}" --output "$2"
