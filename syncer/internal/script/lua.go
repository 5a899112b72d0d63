package script

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

const (
	// maxDepth ends the reading of a table that holds itself.
	maxDepth      = 500
	maxErrorRunes = 1000
)

func compile(source string) (*lua.FunctionProto, error) {
	chunk, err := parse.Parse(strings.NewReader(strings.TrimPrefix(source, "\ufeff")), "script")
	if err != nil {
		return nil, oneLine(err.Error())
	}
	code, err := lua.Compile(chunk, "script")
	if err != nil {
		return nil, oneLine(err.Error())
	}
	return code, nil
}

func oneLine(text string) error {
	return fmt.Errorf("%.*s", maxErrorRunes, cmp.Or(strings.Join(strings.Fields(text), " "), "it raised an error with no text"))
}

func execute(ctx context.Context, code *lua.FunctionProto, obj map[string]any, params map[string]string) (json.RawMessage, error) {
	state := newState()
	defer state.Close()
	if ctx.Done() != nil {
		state.SetContext(ctx)
	}
	values := converter{state: state, emptyMaps: map[*lua.LTable]bool{}}
	state.SetGlobal("obj", values.toLua(obj))
	actionParams := state.NewTable()
	for _, name := range slices.Sorted(maps.Keys(params)) {
		actionParams.RawSetString(name, lua.LString(params[name]))
	}
	state.SetGlobal("actionParams", actionParams)

	state.Push(state.NewFunctionFromProto(code))
	if err := state.PCall(0, lua.MultRet, nil); err != nil {
		if raised, ok := errors.AsType[*lua.ApiError](err); ok {
			return nil, oneLine(raised.Object.String()) // Without the stack trace.
		}
		return nil, err
	}
	result := state.Get(-1)
	if result != lua.LNil && result.Type() != lua.LTTable {
		return nil, errors.New("it must return a table, but returned a " + result.Type().String())
	}
	value, err := values.fromLua(result, 0)
	if err != nil {
		return nil, fmt.Errorf("its result %w", err)
	}
	return json.Marshal(value)
}

// newState has the libraries that Argo CD gives with useOpenLibs, less those that reach outside the script.
func newState() *lua.LState {
	state := lua.NewState(lua.Options{SkipOpenLibs: true, MinimizeStackMemory: true, RegistrySize: 256, RegistryMaxSize: 1 << 16})
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenTable, lua.OpenString, lua.OpenMath, lua.OpenCoroutine, lua.OpenOs} {
		open(state)
		state.SetTop(0)
	}
	for _, name := range []string{"dofile", "loadfile", "module", "_printregs"} {
		state.SetGlobal(name, lua.LNil)
	}
	clock := state.NewTable()
	for _, name := range []string{"time", "date", "difftime"} {
		clock.RawSetString(name, state.GetField(state.GetGlobal("os"), name))
	}
	state.SetGlobal("os", clock)
	state.Register("print", func(*lua.LState) int { return 0 })
	state.Register("require", require)
	return state
}

// require hands out the libraries that are there already.
func require(state *lua.LState) int {
	name := state.CheckString(1)
	library, ok := state.GetGlobal(name).(*lua.LTable)
	if !ok {
		state.RaiseError("there is no library %q; scripts have string, table, math, coroutine, os.time and os.date", name)
	}
	state.Push(library)
	return 1
}

// converter carries JSON values into Lua and back.
type converter struct {
	state *lua.LState
	// emptyMaps holds what went in as {}, which Lua cannot tell from [].
	emptyMaps map[*lua.LTable]bool
}

func (c converter) toLua(value any) lua.LValue {
	switch value := value.(type) {
	case map[string]any:
		table := c.state.CreateTable(0, len(value))
		if len(value) == 0 {
			c.emptyMaps[table] = true
		}
		// pairs goes by the order of insertion, and a message that changed with each run would be a write each time.
		for _, key := range slices.Sorted(maps.Keys(value)) {
			table.RawSetString(key, c.toLua(value[key]))
		}
		return table
	case []any:
		table := c.state.CreateTable(len(value), 0)
		for _, item := range value {
			table.Append(c.toLua(item))
		}
		return table
	case string:
		return lua.LString(value)
	case bool:
		return lua.LBool(value)
	case int64:
		return lua.LNumber(value)
	case float64:
		return lua.LNumber(value)
	}
	return lua.LNil
}

func (c converter) fromLua(value lua.LValue, depth int) (any, error) {
	switch value := value.(type) {
	case *lua.LNilType:
		return nil, nil
	case lua.LBool:
		return bool(value), nil
	case lua.LNumber:
		return float64(value), nil
	case lua.LString:
		return string(value), nil
	case *lua.LTable:
		return c.fromTable(value, depth)
	}
	return nil, errors.New("holds a " + value.Type().String())
}

func (c converter) fromTable(table *lua.LTable, depth int) (any, error) {
	if depth > maxDepth {
		return nil, errors.New("holds a table that holds itself")
	}
	items, fields := []any{}, map[string]any{}
	for key, value := table.Next(lua.LNil); key != lua.LNil; key, value = table.Next(key) {
		converted, err := c.fromLua(value, depth+1)
		if err != nil {
			return nil, err
		}
		name, isName := key.(lua.LString)
		switch {
		case isName && len(items) == 0:
			fields[string(name)] = converted
		case key == lua.LNumber(len(items)+1) && len(fields) == 0:
			items = append(items, converted)
		default:
			return nil, errors.New("holds a table that is neither a list without gaps nor a map with string keys")
		}
	}
	if len(fields) > 0 || (len(items) == 0 && c.emptyMaps[table]) {
		return fields, nil
	}
	return items, nil
}
