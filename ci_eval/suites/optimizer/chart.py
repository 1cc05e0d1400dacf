"""Draws coverage and mutation score against cost, as an SVG that stands alone."""

from __future__ import annotations

from collections.abc import Sequence

from ci_eval.results import CaseResult, pool_tallies

_SERIES = {"line_coverage": "#0072b2", "branch_coverage": "#009e73", "mutation_score": "#d55e00"}
_LEFT, _TOP, _WIDTH, _HEIGHT = 56, 44, 600, 280


def pooled_curve(results: Sequence[CaseResult]) -> tuple[str, list[tuple[float, dict[str, float]]]]:
    """The unit of cost, and the scores over all modules after each iteration, with the modules advancing together."""
    final = pool_tallies(results)
    if results[0].details.get("shared_by", 1) > 1:  # one curve, which is already of them all
        results = [max(results, key=lambda each: min(whole for _, whole in each.tallies.values()))]
    curves = [each.details["curve"] for each in results]
    unit = "usd" if any(step["usd"] for curve in curves for step in curve) else "cpu_seconds"
    points = []
    for iteration in range(max(map(len, curves))):
        steps = [
            (curve[min(iteration, len(curve) - 1)], each) for curve, each in zip(curves, results, strict=True) if curve
        ]
        scores = {
            name: sum(step[name] * each.tallies[name][1] for step, each in steps) / whole
            for name in _SERIES
            if (whole := sum(each.tallies[name][1] for each in results))
        }
        points.append((sum(step[unit] for step, _ in steps), scores))
    if points:  # flaky tests are dropped after the last iteration
        points[-1] = points[-1][0], {name: final[name] for name in points[-1][1] if name in final}
    return "US dollars" if unit == "usd" else "CPU seconds", points


def draw_chart(results: Sequence[CaseResult]) -> str:
    unit, points = pooled_curve(results)
    most = max((cost for cost, _ in points), default=0) or 1
    bottom = _TOP + _HEIGHT
    parts = []
    for quarter in range(5):
        x, y = _LEFT + _WIDTH * quarter / 4, bottom - _HEIGHT * quarter / 4
        parts.append(f'<path d="M{_LEFT} {y:g}h{_WIDTH}" stroke="#ddd"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{y + 4:g}" text-anchor="end">{quarter * 25}%</text>')
        parts.append(f'<text x="{x:g}" y="{bottom + 20}" text-anchor="middle">{most * quarter / 4:.3g}</text>')
    parts.append(f'<text x="{_LEFT + _WIDTH / 2:g}" y="{bottom + 42}" text-anchor="middle">cost in {unit}</text>')
    for place, (name, colour) in enumerate(_SERIES.items()):
        if points and name in points[-1][1]:
            turns = (f"H{_LEFT + _WIDTH * cost / most:.1f}V{bottom - _HEIGHT * at[name]:.1f}" for cost, at in points)
            parts.append(
                f'<path d="M{_LEFT} {bottom}{"".join(turns)}" fill="none" stroke="{colour}" stroke-width="2"/>'
            )
            label = f"{name.replace('_', ' ')} {points[-1][1][name]:.1%}"
            parts.append(f'<text x="{_LEFT + 200 * place}" y="24" fill="{colour}" font-weight="bold">{label}</text>')
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_LEFT + _WIDTH + 30} {bottom + 56}" role="img"'
            ' font-family="sans-serif" font-size="13" fill="#333">',
            "<title>Coverage and mutation score against cost</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
