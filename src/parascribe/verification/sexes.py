"""Whether the pretrained decoder is sure of a sex that it has named."""

import math
from collections.abc import Sequence

from parascribe.models.llama import Node
from parascribe.models.pretrained import PretrainedDecoder
from parascribe.verification.people import SEXES, sexes_in
from parascribe.verification.token_verifier import TokenVerifier, claims_of

MOST_RISK = -1.5  # the verifier's log-odds that the word is false
LEAST_ODDS = 5.0  # the decoder's, against the other sex in that place


def unsure_sexes(
    decoder: PretrainedDecoder,
    verifier: TokenVerifier,
    roots: Sequence[Node],
    paragraphs: Sequence[str],
) -> list[set[str]]:
    """For each paragraph. A sex is judged where it is first named."""
    tokenizer, named = decoder.tokenizer, list(map(sexes_in, paragraphs))
    sex_of = {
        i: sex for i, word in enumerate(tokenizer.words) for sex in SEXES if word in SEXES[sex]
    }
    tokens = ([i for ids in tokenizer.encode_paragraph(text) for i in ids] for text in paragraphs)
    claims = [
        claims_of(root, ids) if sexes else []
        for root, ids, sexes in zip(roots, tokens, named, strict=True)
    ]
    unsure = []
    for own, verdicts, sexes in zip(claims, verifier.verdicts(decoder, claims), named, strict=True):
        is_sure: dict[str, bool] = {}
        for claim, verdict in zip(own, verdicts, strict=True):
            for token, risk, forecast in zip(claim.tokens, *verdict, strict=True):
                if (sex := sex_of.get(token)) and sex not in is_sure:
                    chances = dict.fromkeys(SEXES, 0.0)
                    for other in sex_of.keys() & forecast.likeliest.keys():
                        chances[sex_of[other]] += math.exp(forecast.likeliest[other])
                    # Where there are both, either might have come first.
                    rival = sum(chance for other, chance in chances.items() if other not in sexes)
                    is_sure[sex] = _is_sure(risk, chances[sex], rival)
        unsure.append({sex for sex in sexes if not is_sure.get(sex)})
    return unsure


def _is_sure(risk: float, chance: float, rival: float) -> bool:
    return risk <= MOST_RISK and chance >= LEAST_ODDS * rival
