//go:build linux

// Command init is process 1 of a lab machine. It does what a kernel and systemd would:
// it mounts the file systems, and keeps the services in /etc/init running.
//
//	init boot ROOT HOSTNAME
//	init restart SERVICE
package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	err := errors.New("usage: init boot ROOT HOSTNAME | init restart SERVICE")
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "boot":
		err = boot(args[1], args[2])
	case len(args) == 2 && args[0] == "restart":
		err = restart(args[1])
	}
	if err != nil {
		log.Fatal(err)
	}
}

func boot(root, hostname string) error {
	// Anywhere else, what follows would change the mounts and the name of a real machine.
	if os.Getpid() != 1 {
		return errors.New("only the lab can boot a machine")
	}
	// The lab writes a line once the network is up, and keeps the pipe open while it lives.
	lab := bufio.NewReader(os.Stdin)
	if _, err := lab.ReadString('\n'); err != nil {
		return fmt.Errorf("wait for the network: %w", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, lab)
		os.Exit(1)
	}()

	if err := switchRoot(root); err != nil {
		return err
	}
	if err := syscall.Sethostname([]byte(hostname)); err != nil {
		return fmt.Errorf("set the hostname: %w", err)
	}
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		return err
	}
	go freezeOnSignal()
	return supervise()
}

// freezeOnSignal stops all other processes at SIGTSTP, and lets them go on at SIGCONT. Only
// process 1 runs it, for which "all" ends at its own PID namespace.
func freezeOnSignal() {
	const all = -1
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT)
	for received := range signals {
		sent := syscall.SIGCONT
		if received == syscall.SIGTSTP {
			sent = syscall.SIGSTOP
		}
		if err := syscall.Kill(all, sent); err != nil {
			log.Printf("init: send %v to all processes: %v", sent, err)
		}
	}
}
