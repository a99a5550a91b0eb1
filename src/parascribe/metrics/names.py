"""The scores' names, as pycocoevalcap has them. Apart, so that using them compiles nothing."""

BLEU = ("Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4")
METRICS = (*BLEU, "METEOR", "ROUGE_L", "CIDEr")
