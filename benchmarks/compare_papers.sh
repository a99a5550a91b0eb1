#!/usr/bin/env bash
# The comparison in docs/papers.md. Usage: compare_papers.sh DATA OUTPUT
# That page's data has a median of four sentences, so ParaCNN writes four unless a row says otherwise.
set -euo pipefail

entries=()
for seed in "" ":seed=1" ":seed=2"; do
    entries+=(pag-{meg,noreg}{,-scst}"$seed")
    entries+=(paracnn-{attention,twin}":sentences=4${seed/:/,}")
done
entries+=(pag-meg-fd{,-scst})
entries+=(paracnn{-rnn-rnn,-rnn-cnn,-no-context,-transformer,,-self-attention}:sentences=4)
entries+=(paracnn-{twin-l2,twin-adversarial,twin-penalty,twin-self-attention,full}:sentences=4)
entries+=(paracnn-attention{:sentences=3,:sentences=5,:sentences=6,:sentences=7} paracnn-count)
only=pag-meg-scst:scst.reward
entries+=("$only.METEOR=0,scst.reward.CIDEr=0" "$only.Bleu_4=0,scst.reward.CIDEr=0")
entries+=("$only.Bleu_4=0,scst.reward.METEOR=0,scst.reward.CIDEr=1")

# As in the PaG paper, MEG runs every epoch and keeps the last.
parascribe compare "$1" "${entries[@]}" --output "$2" \
    --set meg.select=last --set meg.patience=0 --set length.patience=0
