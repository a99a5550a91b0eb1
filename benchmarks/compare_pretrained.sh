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

# Every row reads SmolVLM's image tokens, and decodes as the papers do.
settings=(
    test_share=0.225 val_share=0.05 meg.min_steps=30 vision.grid=0
    vision.encoder=HuggingFaceTB/SmolVLM-500M-Instruct
    vision.revision=753c1752602b5e739af7a7fa6947a635051897a3
    trigram_penalty=0 distinct_sentences=false clean_endings=false decoding.max_sentence_tokens=30
)
parascribe compare "$2/paragraphs.tsv" pretrained{-meg,}:writer.epochs=1 pag-meg pag-noreg \
    --images "$1" --output "$2" "${settings[@]/#/--set=}"
