from klodmem._front.cli import main

main()
