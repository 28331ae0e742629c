from spamd.cli.main import main

main()
