#pragma once

int doctor_main(int argc, char **argv);
