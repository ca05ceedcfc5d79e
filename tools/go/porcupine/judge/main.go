// Judge reads the fault campaign's operations as JSON, and prints porcupine's verdict on them:
// Ok, Illegal or Unknown. For an illegal history it draws the page that its argument names.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/anishathalye/porcupine"
)

const (
	keys   = 4
	unsure = -1
)

// Revision is 0 for a key that does not exist, and unsure where a restore may have changed it.
type entry struct {
	Value    string
	Revision int64
}

type state struct {
	writes  int
	entries [keys]entry
}

// One step of etcd's. All its parts happen at one moment, in this order.
type operation struct {
	Start, End int64
	Text       string
	// It found these, or for Unchanged only their revisions.
	Found     map[int]entry
	Unchanged map[int]int64
	// By its revision, so many writes have been made once it is done, its own among them.
	Writes *int
	Put    map[int]entry
	// It revokes the lease that holds this value, if the key still has it.
	Revoke map[int]string
	// It is a restore, which may take these keys back.
	Restore []int
}

func step(before, input, _ any) (bool, any) {
	now, do := before.(state), input.(operation)
	for key, found := range do.Found {
		if held := now.entries[key]; held != found && held.Revision != unsure {
			return false, now
		}
		now.entries[key] = found
	}
	for key, revision := range do.Unchanged {
		if held := now.entries[key].Revision; held != revision && held != unsure {
			return false, now
		}
	}
	if len(do.Put) > 0 {
		now.writes++
	}
	if do.Writes != nil && *do.Writes != now.writes {
		return false, now
	}
	for key, put := range do.Put {
		now.entries[key] = put
	}
	for key, value := range do.Revoke {
		if now.entries[key].Value == value {
			now.entries[key] = entry{}
		}
	}
	for _, key := range do.Restore {
		now.entries[key] = entry{Revision: unsure}
	}
	return true, now
}

func main() {
	var operations []operation
	if err := json.NewDecoder(os.Stdin).Decode(&operations); err != nil {
		log.Fatal(err)
	}
	model := porcupine.Model{
		Init:              func() any { return state{} },
		Step:              step,
		DescribeOperation: func(input, _ any) string { return input.(operation).Text },
	}
	history := make([]porcupine.Operation, len(operations))
	for number, do := range operations {
		history[number] = porcupine.Operation{Input: do, Call: do.Start, Return: do.End}
	}
	verdict, found := porcupine.CheckOperationsVerbose(model, history, 2*time.Minute)
	if verdict == porcupine.Illegal && len(os.Args) > 1 {
		if err := porcupine.VisualizePath(model, found, os.Args[1]); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(verdict)
}
