#!/bin/sh
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --no-kill
export PYTHONUNBUFFERED=1 PYTHONPATH={root}"${{PYTHONPATH:+:$PYTHONPATH}}"
exec {command}
