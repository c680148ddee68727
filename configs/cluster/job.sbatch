#!/bin/sh
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --no-kill
export PYTHONUNBUFFERED=1 PYTHONPATH={root}"${{PYTHONPATH:+:$PYTHONPATH}}"
exec {command}
