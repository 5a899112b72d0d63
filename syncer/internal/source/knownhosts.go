package source

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// trustHost has config accept only what the text of a known_hosts file gives for address.
func trustHost(config *ssh.ClientConfig, text []byte, address string) error {
	lines := strings.Split(string(bytes.TrimPrefix(text, []byte("\ufeff"))), "\n")
	if _, port, _ := net.SplitHostPort(address); port != "22" {
		for i, line := range lines {
			lines[i] = wildcardsAt(port, line)
		}
	}
	check, err := parseKnownHosts(strings.Join(lines, "\n"))
	if err != nil {
		return err
	}
	config.HostKeyCallback = check

	// A host has keys of several types, and must be asked for one that is known. The library names those only when it refuses a key.
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	refusal, ok := errors.AsType[*knownhosts.KeyError](check(address, &net.TCPAddr{IP: net.IPv4zero}, nobody))
	if !ok {
		return nil
	}
	for _, known := range refusal.Want {
		algorithms := []string{known.Key.Type()}
		if strings.HasPrefix(strings.TrimSpace(lines[known.Line-1]), "@cert-authority") {
			algorithms = slices.DeleteFunc(ssh.SupportedAlgorithms().HostKeys, func(name string) bool { return !strings.Contains(name, "-cert-") })
		} else if known.Key.Type() == ssh.KeyAlgoRSA {
			algorithms = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA}
		}
		config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, algorithms...)
	}
	return nil
}

// wildcardsAt makes a line whose hosts have a wildcard, and name no port, cover another port too.
func wildcardsAt(port, line string) string {
	fields, hosts := strings.Fields(line), 0
	if len(fields) > 0 && strings.HasPrefix(fields[0], "@") {
		hosts = 1
	}
	if len(fields) <= hosts || fields[0][0] == '#' || !strings.Contains(fields[hosts], "*") || strings.Contains(fields[hosts], "]:") {
		return line
	}
	for pattern := range strings.SplitSeq(fields[hosts], ",") {
		host := strings.TrimPrefix(pattern, "!")
		fields[hosts] += "," + strings.TrimSuffix(pattern, host) + "[" + host + "]:" + port
	}
	return strings.Join(fields, " ")
}

// parseKnownHosts goes through a pipe: the library reads only files, and the disk may be full.
func parseKnownHosts(text string) (ssh.HostKeyCallback, error) {
	from, to, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = from.Close() }()
	go func() {
		_, _ = to.WriteString(text) // It fails only if the library has stopped at an error.
		_ = to.Close()
	}()
	name := fmt.Sprint("/dev/fd/", from.Fd())
	check, err := knownhosts.New(name)
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), name+":", "line "))
	}
	return check, nil
}
