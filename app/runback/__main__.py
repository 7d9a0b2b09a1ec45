from runback.cli.main import main

main()
