// VMware's vCenter simulator, with the few behaviours of real vSphere that it lacks: paging,
// extraConfig keys that are replaced, disks that can be extended, and the guest's own channel.
//
// Usage: vcsim HOST CERT KEY PASSWORD. Any user may log in with that password.
// It prints its two ports, and ends with its stdin.
package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/google/uuid"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

const pageSize = 2

var (
	lock     sync.Mutex
	pages    = map[string][]types.ObjectContent{}
	fault    url.Values
	faults   int
)

type collector struct{ simulator.PropertyCollector }

func page(objects []types.ObjectContent) types.RetrieveResult {
	if len(objects) <= pageSize {
		return types.RetrieveResult{Objects: objects}
	}
	token := uuid.New().String()
	pages[token] = objects[pageSize:]
	return types.RetrieveResult{Objects: objects[:pageSize], Token: token}
}

func (c *collector) RetrievePropertiesEx(ctx *simulator.Context, req *types.RetrievePropertiesEx) soap.HasFault {
	body := c.PropertyCollector.RetrievePropertiesEx(ctx, req).(*methods.RetrievePropertiesExBody)
	if body.Res != nil {
		first := page(body.Res.Returnval.Objects)
		body.Res.Returnval = &first
	}
	return body
}

func (c *collector) ContinueRetrievePropertiesEx(req *types.ContinueRetrievePropertiesEx) soap.HasFault {
	defer delete(pages, req.Token)
	return &methods.ContinueRetrievePropertiesExBody{
		Res: &types.ContinueRetrievePropertiesExResponse{Returnval: page(pages[req.Token])},
	}
}

type disks struct{ simulator.VirtualDiskManager }

// The simulator derives a disk's UUID from its path, and keeps no size.
func (d *disks) ExtendVirtualDiskTask(req *types.ExtendVirtualDisk_Task) soap.HasFault {
	task := simulator.CreateTask(d, "extendVirtualDisk", func(*simulator.Task) (types.AnyType, types.BaseMethodFault) {
		query := types.QueryVirtualDiskUuid{Name: req.Name, Datacenter: req.Datacenter}
		if d.QueryVirtualDiskUuid(nil, &query).Fault() != nil {
			return nil, &types.FileNotFound{}
		}
		return nil, nil
	})
	return &methods.ExtendVirtualDisk_TaskBody{Res: &types.ExtendVirtualDisk_TaskResponse{Returnval: task.Run()}}
}

// settle keeps each key's last value. An empty value removes its key.
func settle(config *types.VirtualMachineConfigInfo) {
	last := map[string]types.BaseOptionValue{}
	for _, option := range config.ExtraConfig {
		last[option.GetOptionValue().Key] = option
	}
	var kept []types.BaseOptionValue
	for _, option := range config.ExtraConfig {
		if one := option.GetOptionValue(); last[one.Key] == option && one.Value != "" {
			kept = append(kept, option)
		}
	}
	config.ExtraConfig = kept
}

func configs() (all []*types.VirtualMachineConfigInfo) {
	for _, entity := range simulator.Map.All("VirtualMachine") {
		all = append(all, entity.(*simulator.VirtualMachine).Config)
	}
	return all
}

// guest answers "INSTANCE-UUID info-get KEY" and "INSTANCE-UUID info-set KEY VALUE".
func guest(request string) string {
	lock.Lock()
	defer lock.Unlock()
	words := append(strings.SplitN(strings.TrimSuffix(request, "\n"), " ", 4), "", "", "")
	for _, config := range configs() {
		if config.InstanceUuid != words[0] || !strings.HasPrefix(words[2], "guestinfo.") {
			continue
		}
		if words[1] == "info-set" {
			config.ExtraConfig = append(config.ExtraConfig, &types.OptionValue{Key: words[2], Value: words[3]})
			settle(config)
			return "0 "
		}
		for _, option := range config.ExtraConfig {
			if one := option.GetOptionValue(); one.Key == words[2] {
				return fmt.Sprint("0 ", one.Value)
			}
		}
		return "1 No value found"
	}
	return "1 Unknown command"
}

func serveGuests(listener net.Listener) {
	for {
		connection := must(listener.Accept())
		go func() {
			defer connection.Close()
			if request, err := bufio.NewReader(connection).ReadString('\n'); err == nil {
				fmt.Fprintln(connection, guest(request))
			}
		}()
	}
}

var login = regexp.MustCompile(`<userName[^>]*>([^<]*)</userName>`)

// Only an entity may be a task's subject, and the simulator names its managers too.
var managerAsEntity = regexp.MustCompile(`<entity[^>]* type="(\w+Manager|HostDatastoreBrowser)">[^<]*</entity>`)

type corrected struct{ http.ResponseWriter }

func (w corrected) Write(reply []byte) (int, error) {
	_, err := w.ResponseWriter.Write(managerAsEntity.ReplaceAll(reply, nil))
	return len(reply), err
}

// serve adds /misbehave?method=M&status=S&times=N, after which N calls get that status alone.
func serve(service *simulator.Service, password string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		lock.Lock()
		defer lock.Unlock()
		switch {
		case r.URL.Path == "/misbehave":
			fault = r.URL.Query()
			faults = must(strconv.Atoi(fault.Get("times")))
		case faults > 0 && bytes.Contains(body, []byte("<"+fault.Get("method"))):
			faults--
			w.WriteHeader(must(strconv.Atoi(fault.Get("status"))))
		default:
			if user := login.FindSubmatch(body); user != nil {
				service.Listen = &url.URL{User: url.UserPassword(string(user[1]), password)}
			}
			service.ServeMux.ServeHTTP(corrected{w}, r)
			for _, config := range configs() {
				settle(config)
			}
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	model := simulator.VPX()
	model.Host, model.Machine, model.Datastore = 0, 0, 2
	defer model.Remove()
	must(0, model.Create())
	content := model.ServiceContent
	paged := &collector{}
	paged.Self = content.PropertyCollector
	simulator.Map.Put(paged)
	simulator.Map.Put(&disks{*simulator.Map.Get(*content.VirtualDiskManager).(*simulator.VirtualDiskManager)})
	for _, pool := range simulator.Map.All("ResourcePool") {
		pool.(*simulator.ResourcePool).Runtime.Memory.UnreservedForVm = 256 << 30
	}

	service := model.Service
	service.RegisterSDK(simulator.Map)

	pair := must(tls.LoadX509KeyPair(os.Args[2], os.Args[3]))
	api := must(tls.Listen("tcp", os.Args[1]+":0", &tls.Config{Certificates: []tls.Certificate{pair}}))
	guests := must(net.Listen("tcp", os.Args[1]+":0"))
	go http.Serve(api, serve(service, os.Args[4]))
	go serveGuests(guests)
	fmt.Println(api.Addr().(*net.TCPAddr).Port, guests.Addr().(*net.TCPAddr).Port)
	io.Copy(io.Discard, os.Stdin)
}
