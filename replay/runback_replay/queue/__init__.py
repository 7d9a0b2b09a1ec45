"""Running trials on other machines, through Procrastinate on the store's PostgreSQL.

A *batch* is the runs of one waiting command. It has a Procrastinate queue of its own, where a job is a trial.
A *session* is one worker's process for one batch. `dispatch` is the waiting command, `worker` starts the
sessions, `session` runs the trials, and `tables` is what they share in the database.
"""
