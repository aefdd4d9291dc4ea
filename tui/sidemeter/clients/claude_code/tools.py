"""The tools that wait for someone else."""

LAUNCHES = ("Agent", "Task")
QUESTIONS = ("AskUserQuestion", "ExitPlanMode")
