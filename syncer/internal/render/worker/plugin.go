package worker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"headway/syncer/api"
	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/render/plugin"
	"headway/syncer/internal/source"
)

// PluginCall is the Path of a Match or a Generate, as JSON.
type PluginCall struct {
	Plugin, Dir string
	// Options are the source's, after its override files.
	Options *api.Plugin
}

// pluginTool has the parent call a config management plugin, and reads what that prints.
type pluginTool struct {
	*build
	// found is the plugin that has claimed the source.
	found *plugin.Info
}

func (pluginTool) Type() api.SourceType { return api.SourcePlugin }
func (b pluginTool) Named() bool        { return b.Source.Plugin != nil }
func (pluginTool) Disabled() bool       { return false }
func (b pluginTool) Detected() bool     { return b.found != nil }

func (b *build) callPlugin(op Op, p plugin.Info) Answer {
	if p.Down != "" {
		return Answer{Err: fmt.Sprintf("the plugin %s is down: %s", p.Name, p.Down)}
	}
	call, _ := json.Marshal(PluginCall{p.Name, b.dir, b.Source.Plugin}) // It was read from JSON.
	return b.ask(Query{Op: op, Path: string(call)})
}

// discover returns the first plugin that claims the source, or nil. One that cannot be asked is passed over
// only for a source that another tool has rendered before.
func (b *build) discover() (*plugin.Info, error) {
	for _, p := range b.ask(Query{Op: Plugins}).Plugins {
		if !p.Discovers {
			continue
		}
		claims, err := b.claims(p)
		if err != nil && (b.Source.Plugin != nil || slices.Contains([]string{"", string(api.SourcePlugin)}, b.ask(Query{Op: FormerType}).Text)) {
			return nil, fmt.Errorf("%s may be a plugin's to render, and %w", b.own.label(b.dir), err)
		}
		if claims {
			return &p, nil
		}
	}
	return nil, nil
}

func (b *build) claims(p plugin.Info) (found bool, err error) {
	if p.Glob == "" {
		answer := b.callPlugin(Match, p)
		if answer.Err != "" {
			return false, errors.New(answer.Err)
		}
		return answer.Text != "", nil
	}
	dir, pattern := doublestar.SplitPattern(path.Join(doubleStarEscaper.Replace(b.dir), p.Glob))
	if !b.own.is(source.Directory, dir) {
		return false, nil
	}
	err = b.own.walk(dir, "", func(name string, _ source.Kind) (bool, error) {
		found = found || doublestar.MatchUnvalidated(pattern, name)
		return !found && (strings.Contains(pattern, "**") || strings.Count(name, "/") < strings.Count(pattern, "/")), nil
	})
	return found, err
}

var doubleStarEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)

// named returns the plugin that the source asks for. As in Argo CD, one that has discovery rules must claim the source too.
func (b pluginTool) named() (*plugin.Info, error) {
	name, answer := b.Source.Plugin.Name, b.ask(Query{Op: Plugins})
	if answer.Err != "" {
		return nil, errors.New(answer.Err)
	}
	if name == "" {
		found, err := b.discover()
		if found == nil && err == nil {
			err = fmt.Errorf("could not find plugin supporting the given repository: none claims %s; the System page lists those that run", b.own.label(b.dir))
		}
		return found, err
	}
	at := slices.IndexFunc(answer.Plugins, func(p plugin.Info) bool { return p.Name == name })
	if at < 0 {
		return nil, fmt.Errorf("could not find cmp-server plugin with name %q: its sidecar has not started, or the name lacks its version; the System page lists those that run", name)
	}
	p := answer.Plugins[at]
	if !p.Discovers {
		return &p, nil
	}
	claims, err := b.claims(p)
	if !claims && err == nil {
		err = fmt.Errorf("could not find cmp-server plugin with name %q supporting the given repository: its discovery rules do not fit %s", name, b.own.label(b.dir))
	}
	return &p, err
}

func (b pluginTool) Render() (err error) {
	if b.found == nil {
		if b.found, err = b.named(); err != nil {
			return err
		}
	}
	answer := b.callPlugin(Generate, *b.found)
	if answer.Err != "" {
		return errors.New(answer.Err)
	}
	origin := "the output of plugin " + b.found.Name
	for _, printed := range answer.Documents {
		text := document.Text(printed)
		if values, isJSON := jsonStream(text); isJSON {
			text = bytes.Join(values, []byte("\n---\n"))
		}
		if err := (directoryTool{b.build}).emitDocuments(origin, text); err != nil {
			return err
		}
	}
	return nil
}

// jsonStream splits objects that follow one another, as jq prints them, and unpacks arrays of them.
func jsonStream(text []byte) (values [][]byte, isJSON bool) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		var items []json.RawMessage
		if json.Unmarshal(value, &items) != nil {
			items = []json.RawMessage{value}
		}
		for _, item := range items {
			values = append(values, item)
		}
	}
}
