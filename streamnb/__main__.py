from streamnb.cli import main

main()
