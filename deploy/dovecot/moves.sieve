# Written anew by each run of `connect`.
# Teaches when a user puts mail into Junk, or moves it from there to a folder that is known to be for keeping.
require ["copy", "environment", "imapsieve", "variables", "vnd.dovecot.imapsieve", "vnd.dovecot.pipe"];

if environment :matches "imap.user" "*" { set "user" "${1}"; }
if environment :matches "imap.mailbox" "*" { set "to" "${1}"; }
if environment :matches "vnd.dovecot.mailbox-from" "*" { set "from" "${1}"; }

# Without the namespace's prefix, or the INBOX that some clients put in front.
set "to_name" "${to}";
set "from_name" "${from}";
if string :matches "${to}" ["INBOX.*", "INBOX/*", "@PREFIX@*"] { set "to_name" "${1}"; }
if string :matches "${from}" ["INBOX.*", "INBOX/*", "@PREFIX@*"] { set "from_name" "${1}"; }

# The folders that the site flags as such, and those that clients make for themselves.
set "archives" "@ARCHIVES@|Archive|Archives|Archiv|";
set "junk" "@JUNKS@|Junk|Spam|Junk Email|Junk E-mail|Junk-E-Mail|Junk Mail|Bulk Mail|Spamverdacht|Unerwünscht|";
set "junk" "${junk}Indésirables|Courrier indésirable|Correo no deseado|Posta indesiderata|Ongewenste e-mail|";
set "junk" "${junk}Lixo Eletrônico|Skräppost|Roskaposti|Wiadomości-śmieci|Nevyžádaná pošta|Спам|Нежелательная почта|";
set "junk" "${junk}迷惑メール|垃圾邮件|垃圾郵件|정크 메일|";

if string :comparator "i;ascii-casemap" :contains "${junk}" "|${to_name}|" {
  pipe :copy "drop-feedback" ["spam", "${user}"];
  stop;
}
if not string :comparator "i;ascii-casemap" :contains "${junk}" "|${from_name}|" { stop; }

# Any other folder may be a bin under a name that we do not know.
if anyof (
  string :is "${to}" "INBOX",
  string :comparator "i;ascii-casemap" :matches "${to_name}" ["Archive?20??", "Archives?20??", "Archiv?20??",
    "Archive?20?????", "Archives?20?????", "Archives?20???20??-??"],
  string :comparator "i;ascii-casemap" :contains "${archives}" "|${to_name}|"
) {
  pipe :copy "drop-feedback" ["ham", "${user}"];
}
