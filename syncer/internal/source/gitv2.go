package source

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
)

const flushPacket, delimiterPacket = "0000", "0001"

// readGreetingV2 reads what follows the version.
func readGreetingV2(from io.Reader) (*greeting, error) {
	hello := &greeting{v2: true, commands: map[string][]string{}}
	for {
		line, err := readLine(from)
		switch {
		case errors.Is(err, errEndOfSection):
			return hello, nil
		case err != nil:
			return nil, err
		case line == "object-format=sha256":
			return nil, errSHA256
		}
		name, features, _ := strings.Cut(line, "=")
		hello.commands[name] = strings.Fields(features)
	}
}

func (g *greeting) canFetch(feature string) bool {
	return slices.Contains(g.commands["fetch"], feature)
}

func commandV2(name string, arguments []string) []byte {
	request := append(appendLine(nil, "command="+name), delimiterPacket...)
	for _, argument := range arguments {
		request = appendLine(request, argument)
	}
	return append(request, flushPacket...)
}

func listV2(ask askFunc, prefixes []string) (*refs, error) {
	arguments := []string{"peel", "symrefs"}
	for _, prefix := range prefixes {
		arguments = append(arguments, "ref-prefix "+prefix)
	}
	listed := newRefs()
	return listed, ask(commandV2("ls-refs", arguments), func(answer io.Reader) error {
		for packets := bufio.NewReader(answer); ; {
			line, err := readLine(packets)
			if errors.Is(err, errEndOfSection) {
				return nil
			}
			if err != nil {
				return fmt.Errorf("its list of refs cannot be read: %w", err)
			}
			fields := strings.Split(line, " ")
			if len(fields) < 2 || !isFullHash(fields[0]) {
				return errNotGit
			}
			found := ref{plumbing.NewHash(fields[0]), plumbing.NewHash(fields[0])}
			for _, attribute := range fields[2:] {
				if commit, ok := strings.CutPrefix(attribute, "peeled:"); ok {
					found.commit = plumbing.NewHash(commit)
				}
				if target, ok := strings.CutPrefix(attribute, "symref-target:"); ok && fields[1] == "HEAD" {
					listed.head = target
				}
			}
			listed.byName[fields[1]] = found
		}
	})
}

// fetchV2 leaves progress messages on, as fetchV0 does.
func fetchV2(hello *greeting, ask askFunc, want fetchRequest, read func(pack io.Reader) error) error {
	arguments := []string{"ofs-delta", "thin-pack"}
	if want.commitsOnly {
		// The commits that a thin pack would build on are not kept.
		arguments = []string{"ofs-delta", "filter tree:0"}
	}
	each := func(keyword string, hashes []plumbing.Hash) {
		for _, hash := range hashes {
			arguments = append(arguments, keyword+" "+hash.String())
		}
	}
	if want.shallow && hello.canFetch("shallow") {
		each("shallow", want.haves)
		arguments = append(arguments, "deepen 1")
	}
	each("want", want.wants)
	each("have", want.haves)
	return ask(commandV2("fetch", append(arguments, "done")), func(answer io.Reader) error {
		for {
			line, err := readLine(answer)
			switch {
			case line == "packfile":
				return read(newSideBand(answer))
			case errors.Is(err, io.ErrUnexpectedEOF):
				return errors.New("it refused the fetch")
			case err != nil && !errors.Is(err, errEndOfSection):
				return err
			}
		}
	})
}
