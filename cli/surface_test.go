package cli

import (
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"headway/test/sandbox/scope"
	"headway/web"
)

func allCommands() []*cobra.Command {
	commands := rootCommand("test").Commands()
	for i := 0; i < len(commands); i++ {
		commands = append(commands, commands[i].Commands()...)
	}
	return commands
}

func flagsOf(cmd *cobra.Command) (flags []*pflag.Flag) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { flags = append(flags, flag) })
	return flags
}

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	scope.Check(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// calledByOthers matches the routes that scripts, probes, git hosts and providers call. The rest are the dashboard's own.
var calledByOthers = regexp.MustCompile(`^/(api/|auth/|metrics$|healthz$|readyz$)`)

// placeholder matches a part of a route whose name no caller sends.
var placeholder = regexp.MustCompile(`{[\w.]+}`)

// surface returns a line for each command, flag and route.
func surface(t *testing.T) (lines []string) {
	t.Helper()
	for _, cmd := range allCommands() {
		lines = append(lines, cmd.CommandPath())
		for _, flag := range flagsOf(cmd) {
			lines = append(lines, strings.TrimSuffix(cmd.CommandPath()+" --"+flag.Name+" "+flag.Value.Type()+" -"+flag.Shorthand, " -"))
		}
	}
	server, err := web.New(web.Config{Engine: struct{ web.Engine }{}, Log: slog.New(slog.DiscardHandler)})
	scope.Check(t, err)
	for _, route := range server.Routes() {
		if calledByOthers.MatchString(route.Pattern) {
			lines = append(lines, route.Method+" "+placeholder.ReplaceAllString(route.Pattern, "{}"))
		}
	}
	return slices.Sorted(slices.Values(lines))
}

func TestNoCommandFlagOrRouteGoesAway(t *testing.T) {
	const file = "testdata/surface.txt"
	promised, present := strings.Split(strings.TrimSpace(readText(t, file)), "\n"), surface(t)
	for _, line := range promised {
		if !slices.Contains(present, line) {
			t.Errorf("this is promised, and is gone or changed: %s", line)
		}
	}
	for _, line := range present {
		if !slices.Contains(promised, line) {
			t.Errorf("to promise this for good, add it to %s: %s", file, line)
		}
	}
}

var flagName = regexp.MustCompile("[` ]--([a-z-]+)")

func TestDocsNameEveryCommandAndFlagAndNoOther(t *testing.T) {
	page, _, _ := strings.Cut(readText(t, "../docs/cli.md"), "## Not there")
	page += readText(t, "../docs/install.md") + readText(t, "../docs/sources.md")
	page = regexp.MustCompile("(?s)```.*?```").ReplaceAllString(page, "") // Examples run other programs too.
	var named, present []string
	for _, match := range flagName.FindAllStringSubmatch(page, -1) {
		named = append(named, match[1])
	}
	for _, cmd := range allCommands() {
		if name := strings.TrimPrefix(cmd.CommandPath(), "headway "); !strings.Contains(page, "`"+name) {
			t.Errorf("the docs do not name %s", name)
		}
		for _, flag := range flagsOf(cmd) {
			if present = append(present, flag.Name); !slices.Contains(named, flag.Name) {
				t.Errorf("the docs do not name --%s of %s", flag.Name, cmd.CommandPath())
			}
		}
	}
	for _, name := range named {
		if name != "help" && !slices.Contains(present, name) {
			t.Errorf("the docs name --%s, which no command has", name)
		}
	}
}
