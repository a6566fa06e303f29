version: 1
players:
  - chase
  - {name: learned, player: ppo, settings: {temperature: 0}}
