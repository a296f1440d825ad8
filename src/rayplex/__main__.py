from rayplex.cli.main import main

main()
