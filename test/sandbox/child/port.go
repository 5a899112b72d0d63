package child

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// ReservePort returns a loopback port that nothing listens on, and that no other caller gets until this process ends.
// The port is closed while its server starts or restarts, so it lies below the range that the kernel hands out.
func ReservePort() (string, error) {
	const first, count, tries = 10000, 22000, 100
	var err error
	for range tries {
		port := strconv.Itoa(first + rand.IntN(count))
		if err = reserve(port); err == nil {
			return port, nil
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}

// reserve locks a file named for the port. The descriptor stays open, as closing it would release the lock.
func reserve(port string) error {
	dir := filepath.Join(os.TempDir(), fmt.Sprint("headway-ports-", os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	fd, err := syscall.Open(filepath.Join(dir, port), syscall.O_CREAT|syscall.O_RDONLY|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	if err := syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return errors.Join(err, syscall.Close(fd))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		return errors.Join(err, syscall.Close(fd))
	}
	return listener.Close()
}

// Listening reports whether something accepts connections on a loopback port.
func Listening(port string) bool {
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	return err == nil && conn.Close() == nil
}
