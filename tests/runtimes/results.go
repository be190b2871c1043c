// Go makes its own system calls. This is a program, a library with one function, and a plug-in that starts by
// itself when START_AT_LOAD is set.
package main

/*
#cgo LDFLAGS: -lruntime_native
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
uint64_t native_produce(uint32_t *address, size_t words, uint32_t seed);
bool native_holds(uint32_t *address, size_t words, uint32_t seed);
*/
import "C"

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"unsafe"
)

const size = 4 << 20

func require(holds bool, what string) {
	if !holds {
		fmt.Println("wrong:", what)
		os.Exit(1)
	}
}

func words(array []byte) *C.uint32_t { return (*C.uint32_t)(unsafe.Pointer(&array[0])) }

func produce(array []byte, seed int) int {
	return int(C.native_produce(words(array), size/4, C.uint32_t(seed)))
}

func holds(array []byte, seed int) bool {
	return bool(C.native_holds(words(array), size/4, C.uint32_t(seed)))
}

// Through a pipe, from one deferred array into another.
func send(from, to []byte, seed int) {
	produce(from, seed)
	produce(to, seed+1)
	reader, writer, _ := os.Pipe()
	go func() { writer.Write(from); writer.Close() }()
	_, err := io.ReadFull(reader, to)
	reader.Close()
	require(err == nil && holds(to, seed), "a pipe")
}

func survivesNil() (survived bool) {
	defer func() { survived = recover() != nil }()
	var nothing *int
	return *nothing == 1
}

//export Exercise
func Exercise() {
	// Its thread is older than the first transfer, and ends with it.
	leave := make(chan bool)
	go func() { runtime.LockOSThread(); leave <- true; <-leave }()
	<-leave
	foreign := unsafe.Slice((*byte)(C.malloc(size)), size)
	var group sync.WaitGroup
	for number := 0; number < 4; number++ {
		group.Add(1)
		go func(number int) {
			defer group.Done()
			for round := 0; round < 8; round++ {
				send(make([]byte, size), make([]byte, size), 100*number+round)
				require(survivesNil(), "a nil pointer")
				runtime.GC()
			}
		}(number)
	}
	group.Wait()
	leave <- true

	arrived := make(chan os.Signal, 1)
	signal.Notify(arrived, syscall.SIGHUP)
	syscall.Kill(os.Getpid(), syscall.SIGHUP)
	<-arrived

	produce(foreign, 7)
	child := exec.Command("cat")
	child.Stdin = bytes.NewReader(foreign)
	output, err := child.Output()
	require(err == nil && holds(output, 7), "a child")

	runtime.GC()
	before := produce(foreign, 8)
	send(foreign, make([]byte, size), 9)
	require(produce(foreign, 10) == before+3, "laziness after a child")
	fmt.Println("right after", before, "deferred transfers")
}

func init() {
	if os.Getenv("START_AT_LOAD") != "" {
		go func() { Exercise(); os.Exit(0) }()
	}
}

func main() { Exercise() }
