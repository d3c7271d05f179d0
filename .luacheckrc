-- What Redis gives a script. KEYS and ARGV are left out: an entry file gets them as arguments.
std = 'lua51'
read_globals = { 'redis', 'cjson', 'cmsgpack', 'struct', 'bit' }
-- StyLua decides where lines break.
max_line_length = false
