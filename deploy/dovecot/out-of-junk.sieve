require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment"];

# Deleting spam does not make it ham.
if environment :matches "imap.mailbox" ["Trash", "*.Trash", "*/Trash", "Deleted *", "Junk"] {
  stop;
}
pipe :copy "drop-feedback" ["ham"];
