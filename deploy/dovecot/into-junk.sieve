require ["vnd.dovecot.pipe", "copy", "imapsieve"];

pipe :copy "drop-feedback" ["spam"];
