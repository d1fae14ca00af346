//go:build linux

package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// serviceDir has a file for each service, with a line for each word of its command.
	serviceDir = "/etc/init"
	// bootedFile tells the lab that the services have started.
	bootedFile   = "/run/holdfast-lab-booted"
	restartDelay = time.Second
	pollInterval = 20 * time.Millisecond
)

func pidFile(service string) string { return "/run/" + service + ".pid" }

// supervise starts each service, and again whenever it exits.
func supervise() error {
	entries, err := os.ReadDir(serviceDir)
	if err != nil {
		return err
	}
	services := map[int]string{}
	for _, entry := range entries {
		pid, err := start(entry.Name())
		if err != nil {
			return err
		}
		services[pid] = entry.Name()
	}
	if err := os.WriteFile(bootedFile, nil, 0o644); err != nil {
		return err
	}
	for {
		// Process 1 also inherits every orphan, such as containerd's shims.
		pid, err := syscall.Wait4(-1, nil, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return fmt.Errorf("wait for the services: %w", err)
		}
		if service, ok := services[pid]; ok {
			log.Printf("init: %s has exited, and is started again", service)
			delete(services, pid)
			time.Sleep(restartDelay)
			if pid, err = start(service); err != nil {
				return err
			}
			services[pid] = service
		}
	}
}

func start(service string) (pid int, err error) {
	command, err := os.ReadFile(filepath.Join(serviceDir, service))
	if err != nil {
		return 0, err
	}
	words := strings.Split(string(command), "\n")
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	pid, err = syscall.ForkExec(words[0], words, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{null.Fd(), 1, 2}})
	if err != nil {
		return 0, fmt.Errorf("start %s: %w", service, err)
	}
	return pid, os.WriteFile(pidFile(service), []byte(strconv.Itoa(pid)), 0o644)
}

// restart ends a service, and returns when it is gone. Process 1 then starts it again.
func restart(service string) error {
	var pid int
	// A service that has just exited is waited for.
	for pid == 0 || syscall.Kill(pid, syscall.SIGTERM) != nil {
		time.Sleep(pollInterval)
		text, err := os.ReadFile(pidFile(service))
		if err != nil {
			return err
		}
		pid, _ = strconv.Atoi(string(text)) // It is empty while it is being written.
	}
	for syscall.Kill(pid, 0) == nil {
		time.Sleep(pollInterval)
	}
	return nil
}
