"""`farmer`: a script that keeps a farm between its shipyards, guards it, and hunts in packs.

It has no memory. In each step it forecasts every ship's move (`chase`), marks out its land
(`land`), gives each ship a task (`tasks`), and scores each unit's choices (`plan`). A Kaggle
submission holds the text of those files.
"""
