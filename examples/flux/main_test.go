package main

func Example() {
	main()
	// Output:
	// A new MiniCluster
	//   create shop/flux-service: does not exist
	//   create shop/registry: does not exist
	// 2 Services
	//   flux-service headless [] selects job-name=lammps
	//   registry ClusterIP [port-5000 5000/TCP, port-5001 5001/TCP] selects app.kubernetes.io/name=lammps,batch.kubernetes.io/job-name=lammps
	// A second one wants the same name
	//   conflict shop/flux-service: the Service belongs to MiniCluster.flux-framework.org lammps
	// The first is edited
	//   none shop/flux-service: held, instead of recreate: changing spec.clusterIP needs a recreate; drops connections until it is back
	// The same, following edits
	//   recreate shop/flux-service: changing spec.clusterIP needs a recreate; drops connections until it is back
	//   delete shop/registry: no longer desired
	// 1 Services
	//   flux-service ClusterIP [8050/TCP] selects job-index=0,job-name=lammps
}
