require "fileinto";

if header :is "X-Spam-Flag" "YES" {
  fileinto "@PREFIX@@JUNK@";
  stop;
}
