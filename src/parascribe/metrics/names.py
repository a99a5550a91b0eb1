"""The scores' names, as their papers' code has them. Apart, so that using them loads nothing."""

BLEU = ("Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4")
METRICS = (*BLEU, "METEOR", "ROUGE_L", "CIDEr")
CHAIR = ("CHAIRs", "CHAIRi")
VERIFIED = ("false_sentences", "false_share")  # a verifier's expected number, and their share
