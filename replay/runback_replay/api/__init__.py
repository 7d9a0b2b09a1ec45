"""Mining, replays, pilots and the benchmark as whole jobs: what `runback`'s functions and commands both call.

`options` declares what can be asked for, `settings` turns that into a run's settings, `driver` carries it
out, and `functions` and `results` are the public face. `options` is imported for `runback --help`, so it
and this file stay light.
"""
