"""Minimum cuts, which decide what is stored and what is computed again."""

from collections import deque

SOURCE, SINK = 0, 1


class Network:
    """Maximum flow, by Dinic's method. SciPy has one, but takes longer to import than to run."""

    def __init__(self) -> None:
        self.room: dict[int, dict[int, float]] = {SOURCE: {}, SINK: {}}

    def connect(self, tail: int, head: int, capacity: float) -> None:
        self.room.setdefault(tail, {})[head] = capacity
        self.room.setdefault(head, {}).setdefault(tail, 0)

    def source_side(self) -> set[int]:
        while SINK in (levels := self.levels()):
            self.saturate(levels)
        return set(levels)

    def levels(self) -> dict[int, int]:
        levels, queue = {SOURCE: 0}, deque([SOURCE])
        while queue:
            tail = queue.popleft()
            for head, room in self.room[tail].items():
                if room > 0 and head not in levels:
                    levels[head] = levels[tail] + 1
                    queue.append(head)
        return levels

    def saturate(self, levels: dict[int, int]) -> None:
        room = self.room
        ahead = {t: [h for h in room[t] if levels.get(h) == levels[t] + 1] for t in levels}
        path = [SOURCE]
        while path:
            tail = path[-1]
            if tail == SINK:
                edges = list(zip(path, path[1:], strict=False))
                flow = min(room[t][h] for t, h in edges)
                for t, h in edges:
                    room[t][h] -= flow
                    room[h][t] += flow
                path = [SOURCE]
            elif not ahead[tail]:
                path.pop()
                if path:
                    ahead[path[-1]].pop()
            elif room[tail][ahead[tail][-1]] > 0:
                path.append(ahead[tail][-1])
            else:
                ahead[tail].pop()
