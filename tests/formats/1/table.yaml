version: 1
size: 9
walls: [[4, 4]]
groups:
  - {name: wolf, count: 2, hp: 6, speed: 2, view_range: 2, attack_range: 1.5, damage: 1}
  - {name: sheep, count: 3, hp: 2, view_range: 2, dead_penalty: -1}
rewards:
  - {when: kill, by: wolf, against: sheep, attacker: 1}
