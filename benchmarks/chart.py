"""The comparison as an SVG: for each job, a bar for each system."""

BAR, GAP, LEFT, WIDTH = 20, 16, 200, 440


def chart(seconds):
    """`seconds` is by job, and then by system, with ours first. Each job has its own scale."""
    shapes, top = [], GAP
    for job, by_system in seconds.items():
        shapes.append(f'<text x="12" y="{top + 14}" font-weight="bold">{job}</text>')
        for system, time in by_system.items():
            length = round(WIDTH * time / max(by_system.values()))
            colour = "#2f74d0" if system == "kubereduce" else "#b4bcc9"
            shapes += [
                f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{system}</text>',
                f'<rect x="{LEFT}" y="{top + 2}" width="{length}" height="16" fill="{colour}"/>',
                f'<text x="{LEFT + length + 6}" y="{top + 14}">{time:.1f} s</text>',
            ]
            top += BAR
        top += GAP
    size = f'width="{LEFT + WIDTH + 70}" height="{top}"'
    style = 'font-family="sans-serif" font-size="13" fill="#1c2330"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *shapes, "</svg>", ""])
