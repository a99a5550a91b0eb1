"""Twin training: a second network reads each paragraph backwards, and ours learns to match it."""

import torch
from torch import Tensor, nn

from parascribe.core.distributed import Distributed
from parascribe.models.batch import Groups
from parascribe.models.critic import Critic
from parascribe.training.corpus import Batch
from parascribe.training.objectives import CrossEntropy, Figures
from parascribe.training.settings import WriterStage


class Twin(CrossEntropy):
    def __init__(
        self,
        network: nn.Module,
        backward: nn.Module,
        width: int,
        dist: Distributed,
        settings: WriterStage,
    ) -> None:
        super().__init__(network, dist, by_sentence=False)
        self.backward, self.settings = backward, settings
        self.critic = Critic(width, settings.critic_width).to(dist.device)
        self.critic_optimizer = torch.optim.RMSprop(self.critic.parameters(), settings.critic_rate)
        # As a method, so that checkpoints do not hold the critic twice.
        self.shared_critic = dist.shared(self.critic).__call__
        self.critic.requires_grad_(False)  # only `train_critic` moves it
        self._clip_critic()

    def own_optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"critic": self.critic_optimizer}

    def forward(self, batch: Batch) -> Figures:
        text, settings = batch.text, self.settings
        backward_text, partners = text.reversed()
        ahead = self.network(batch.regions, text)
        behind = self.backward(batch.regions, backward_text)
        figures = {"cross_entropy": self.entropy(ahead, text)}
        figures["backward_entropy"] = self.entropy(behind, backward_text)
        loss = figures["cross_entropy"] + figures["backward_entropy"]

        words = (~text.is_last).nonzero()[:, 0]  # <eos> has no partner
        ours = ahead.features.index_select(0, words)
        theirs = behind.features.detach()[partners[words]]
        if settings.twin_l2:
            figures["twin_l2"] = self.dist.mean((ours.float() - theirs.float()).square())
            loss = loss + settings.twin_l2 * figures["twin_l2"]
        if settings.twin_adversarial:
            paragraphs = Groups(text.tokens_by_paragraph.sizes - text.sentences.sizes)
            figures["critic_gap"] = self.train_critic(ours.detach(), theirs, paragraphs)
            figures["twin_adversarial"] = -self.dist.mean(self.critic(ours, paragraphs))
            loss = loss + settings.twin_adversarial * figures["twin_adversarial"]
        return {"loss": loss, **figures}

    def train_critic(self, ours: Tensor, theirs: Tensor, paragraphs: Groups) -> Tensor:
        """A few steps on one batch's features. Returns how far apart the critic finds them."""
        both, groups = torch.cat([ours, theirs]), Groups(paragraphs.sizes.repeat(2))
        self.critic.requires_grad_(True)
        for _ in range(self.settings.critic_steps):
            forward_scores, backward_scores = self.shared_critic(both, groups).chunk(2)
            loss = self.dist.mean(forward_scores - backward_scores)
            self.critic_optimizer.zero_grad()
            self.dist.backward(loss)
            self.critic_optimizer.step()
            self._clip_critic()
        self.critic.requires_grad_(False)
        return -loss.detach()

    @torch.no_grad()
    def _clip_critic(self) -> None:
        for parameter in self.critic.parameters():
            parameter.clamp_(-self.settings.critic_clip, self.settings.critic_clip)
