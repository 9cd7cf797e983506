package main

import "strings"

// A kind is what one parameter of functions.txt stands for.
type kind struct {
	// c declares the C parameters. In each, % is the name, and {a|b} is a in the plain
	// function and b in its large-count twin.
	c []string
	// get is the method of front's call that reads it, and set the one that stores a result.
	get, set string
	width    string // of an integer in memory, as a Go expression
	null     string // the constant for no handle
	handles  bool   // its error handler takes the errors of the call
}

func integer(c, width string) kind {
	return kind{c: []string{c + " %"}, get: "int", width: width}
}

func opaque(c string) kind { return kind{c: []string{c + " %"}, get: "address", set: "setAddress"} }

func object(name, get string, handles bool) kind {
	return kind{c: []string{"MPI_" + name + " %"}, get: get, null: "abi." + name + "Null", handles: handles}
}

func several(get, c string) kind { return kind{c: strings.Split(c, ", "), get: get} }

const (
	oneBlock   = "void *%buf, {int|MPI_Count} %count, MPI_Datatype %type"
	manyBlocks = "void *%buf, const {int|MPI_Count} %counts[], const {int|MPI_Aint} %displs[], MPI_Datatype %type"
	manyTypes  = "void *%buf, const {int|MPI_Count} %counts[], const {int|MPI_Aint} %displs[], const MPI_Datatype %types[]"
	farTypes   = "void *%buf, const {int|MPI_Count} %counts[], const MPI_Aint %displs[], const MPI_Datatype %types[]"
)

var kinds = map[string]kind{
	"int":      integer("int", "narrow"),
	"count":    integer("{int|MPI_Count}", "c.width()"),
	"displ":    integer("{int|MPI_Aint}", "c.width()"),
	"bytes":    integer("{MPI_Aint|MPI_Count}", "wide"),
	"aint":     integer("MPI_Aint", "wide"),
	"big":      integer("MPI_Count", "wide"),
	"offset":   integer("MPI_Offset", "wide"),
	"flag":     {c: []string{"int %"}, get: "flag", set: "setFlag"},
	"instance": {get: "instance"}, // the process's, so that the call fails unless MPI is initialized
	"large":    {get: "isLarge"},  // whether it was the twin that was called

	"comm":       object("Comm", "comm", true),
	"inter":      object("Comm", "inter", true), // these four are communicators of one sort only
	"cart":       object("Comm", "cart", true),
	"graph":      object("Comm", "graph", true),
	"distgraph":  object("Comm", "distGraph", true),
	"win":        object("Win", "win", true),
	"file":       object("File", "file", true),
	"anyfile":    object("File", "fileOrNull", true),
	"session":    object("Session", "session", true),
	"datatype":   object("Datatype", "datatype", false),
	"errhandler": object("Errhandler", "errhandler", false),
	"group":      object("Group", "group", false),
	"info":       object("Info", "info", false),
	"message":    object("Message", "message", false),
	"op":         object("Op", "op", false),
	"request":    object("Request", "request", false),

	"pointer": {c: []string{"void *%"}, get: "address", set: "setAddress"},
	"data":    several("address", "const void *%"),
	"string":  several("string", "const char *%"),
	"text":    {c: []string{"char *%"}, set: "setText"},
	"label":   {c: []string{"char *%", "int *%_length"}, set: "setLabel"},
	"room":    several("", "char *%, int *%_length"),
	"ranges":  several("ranges", "int %[][3]"),
	"status":  several("status", "MPI_Status *%"), // which may be MPI_STATUS_IGNORE
	"draft":   several("requiredStatus", "MPI_Status *%"),
	"report":  several("requiredStatus", "const MPI_Status *%"),

	"dst":    several("data", oneBlock),
	"src":    several("data", "const "+oneBlock),
	"dstv":   several("blocks", manyBlocks),
	"srcv":   several("blocks", "const "+manyBlocks),
	"dstw":   several("typedBlocks", manyTypes),
	"srcw":   several("typedBlocks", "const "+manyTypes),
	"dstn":   several("farBlocks", farTypes),
	"srcn":   several("farBlocks", "const "+farTypes),
	"target": several("target", "int %_rank, MPI_Aint %_disp, {int|MPI_Count} %_count, MPI_Datatype %_type"),

	"cvar":         opaque("MPI_T_cvar_handle"),
	"pvar":         opaque("MPI_T_pvar_handle"),
	"pvars":        opaque("MPI_T_pvar_session"),
	"enumtype":     opaque("MPI_T_enum"),
	"event":        opaque("MPI_T_event_instance"),
	"registration": opaque("MPI_T_event_registration"),
	"safety":       opaque("MPI_T_cb_safety"),
}
