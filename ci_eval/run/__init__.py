"""Plans what changed, executes both sides and judges them."""
