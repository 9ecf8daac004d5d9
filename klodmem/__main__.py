from klodmem._cli import main

main()
