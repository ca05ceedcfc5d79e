module porcupine

go 1.26

tool porcupine/judge

require github.com/anishathalye/porcupine v1.3.1
